// Blocks until a line comes, sleeps in a system call, grows by 64 MiB, and blocks again.
package main

import (
	"fmt"
	"syscall"
)

var kept [][]byte

//go:noinline
func stuck() {
	fmt.Println("paused")
	_, _ = syscall.Read(0, make([]byte, 1))
}

//go:noinline
func nap() {
	for left := (syscall.Timespec{Nsec: 500_000_000}); syscall.Nanosleep(&left, &left) != nil; {
	}
}

//go:noinline
func grow() {
	block := make([]byte, 64<<20)
	for at := range block {
		block[at] = 1
	}
	kept = append(kept, block)
}

func main() {
	stuck()
	nap()
	grow()
	fmt.Println("paused")
	_, _ = fmt.Scanln()
}
