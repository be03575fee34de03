// Reindex is a batch job that starves the host. It ends by itself, in case it is forgotten.
package main

import (
	"runtime"
	"time"
)

const threads = 17

//go:noinline
func rebuildIndex() {
	for {
	}
}

func main() {
	runtime.GOMAXPROCS(threads)
	for started := 0; started < threads; started++ {
		go rebuildIndex()
	}
	time.Sleep(time.Minute)
}
