// Spends a fifth of a second on each kind of stack that Go has.
package main

/*
static __attribute__((noinline)) void c_leaf(void) {
	for (int round = 0; round < 200000; round++) {
		__asm__ volatile("" : "+r"(round));
	}
}
static void c_work(void) {
	c_leaf();
	__asm__ volatile("");
}
*/
import "C"

import (
	"time"

	"stacks/lowered"
)

var kept [][]*int

// Sets up no frame.
//
//go:noinline
func leaf(sum int) int {
	for round := 0; round < 200000; round++ {
		sum ^= round
	}
	return sum
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return leaf(depth)
	}
	return descend(depth-1) + 1
}

// Runs on the scheduler's stack, and keeps the collector busy.
//
//go:noinline
func allocate() {
	kept = append(kept[len(kept)/64:], make([]*int, 1<<14))
}

//go:noinline
func readClock() {
	for round := 0; round < 1000; round++ {
		time.Now()
	}
}

//go:noinline
func callC() {
	C.c_work()
}

func main() {
	// The collector could not scan lowered.Call's frame, so that comes before any allocation.
	for _, work := range []func(){lowered.Call, func() { descend(300) }, allocate, readClock, callC} {
		for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			work()
		}
	}
}
