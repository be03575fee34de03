// Works under pprof labels, and has Go's runtime write own.pprof of it. The argument is a story.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

var sum uint64

//go:noinline
func work(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for step := uint64(0); step < 10000; step++ {
			sum = sum*31 + step
		}
	}
}

func under(action func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { action() })
}

func working(milliseconds time.Duration) func() {
	return func() { work(milliseconds * time.Millisecond) }
}

//go:noinline
func unlabelled() {
	// This leaves a timer in the goroutine, next to where its labels would be.
	time.Sleep(time.Millisecond)
	work(200 * time.Millisecond)
}

func numbered(count int) (labels []string) {
	for number := 0; number < count; number++ {
		labels = append(labels, fmt.Sprint("key ", number), fmt.Sprint("of ", count))
	}
	return labels
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var stories = map[string]func(){
	"shares": func() {
		under(working(1200), "tenant", "north")
		under(working(600), "tenant", "south", "span_id", "00f067aa0ba902b7")
		unlabelled()
		// An older Go keeps these in maps of one bucket, of two, and in mid-growth to four.
		for _, count := range []int{8, 9, 14, 16} {
			under(working(50), numbered(count)...)
		}
	},
	"hostile": func() {
		under(working(200), "tenant", "long", "essay", strings.Repeat("x", 1<<20))
		under(working(200), numbered(1000)...)
		for request := 0; request < 2500; request++ {
			under(working(1), "tenant", "busy", "request", fmt.Sprint(request))
		}
	},
	"traced": func() {
		for request := 1; request <= 2000; request++ {
			under(working(1), "span_id", fmt.Sprintf("%016x", request), "trace_id", fmt.Sprintf("%032x", request))
		}
	},
	"blocked": func() {
		under(func() {
			fmt.Println("paused")
			_, err := syscall.Read(0, make([]byte, 1))
			check(err)
		}, "tenant", "stuck")
	},
}

func main() {
	own, err := os.Create("own.pprof")
	check(err)
	check(pprof.StartCPUProfile(own))
	stories[os.Args[1]]()
	pprof.StopCPUProfile()
}
