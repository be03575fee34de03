// Has Go's runtime write cpu.pprof and heap.pprof of some recursive, labelled work.
package main

import (
	"context"
	"encoding/json"
	"os"
	"runtime/pprof"
	"sort"
	"time"
)

var kept [][]byte

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
		return
	}
	numbers := make([]int, 5000)
	for at := range numbers {
		numbers[at] = at * 7919 % 1009
	}
	sort.Ints(numbers)
	text, err := json.Marshal(numbers)
	check(err)
	kept = append(kept, text)
}

func main() {
	cpu, err := os.Create("cpu.pprof")
	check(err)
	check(pprof.StartCPUProfile(cpu))
	for depth, tenant := range []string{"north", "south"} {
		pprof.Do(context.Background(), pprof.Labels("tenant", tenant), func(context.Context) {
			for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
				descend(3 * depth)
			}
		})
	}
	pprof.StopCPUProfile()
	heap, err := os.Create("heap.pprof")
	check(err)
	check(pprof.Lookup("allocs").WriteTo(heap, 0))
}
