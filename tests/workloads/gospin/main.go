// Burns 400 ms in main, outer, hot and mix, and reports it as burn.c does.
package main

import (
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

const threadClock = 3

var state [4]uint64

func init() { runtime.LockOSThread() }

func threadTime() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

// Too large to be inlined, unless a profile shows that it is hot.
func mix(x uint64) {
	for round := 0; round < 1000; round++ {
		state[0] += x*state[1] ^ state[2]>>3 ^ state[3]<<5
		state[1] += x*state[2] ^ state[3]>>7 ^ state[0]<<9
		state[2] += x*state[3] ^ state[0]>>11 ^ state[1]<<13
		state[3] += x*state[0] ^ state[1]>>15 ^ state[2]<<17
		state[x&3] += x*state[1] ^ state[2]>>19 ^ state[3]<<21
	}
}

// Always inlined.
func step(x uint64) {
	mix(x + 1)
}

//go:noinline
func hot() {
	for x := uint64(0); x < 400; x++ {
		step(x)
	}
}

//go:noinline
func outer() int64 {
	start := threadTime()
	for threadTime()-start < 400e6 {
		hot()
	}
	return threadTime() - start
}

func main() {
	burned, pid := strconv.FormatInt(outer(), 10), strconv.Itoa(syscall.Getpid())
	report := "burned " + burned + " ns as pid " + pid + ", ns_pid " + pid + ", thread gospin\n"
	if _, err := syscall.Write(syscall.Stdout, []byte(report)); err != nil {
		panic(err)
	}
}
