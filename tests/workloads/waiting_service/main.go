// A service with an idle pool and a timer, whose workers are held up in one way.
//
//	lock    they take turns at a file lock, and the holder asks a slow peer
//	ask     they ask the peer through package net, which parks the goroutine and not the thread
package main

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fetchPrice() {
	peer := must(net.Dial("unix", "peer.socket"))
	defer peer.Close()
	must(peer.Write([]byte("?")))
	must(peer.Read(make([]byte, 1)))
}

func reserveStock() {
	stock := must(os.Create("stock.lock"))
	defer stock.Close()
	must(0, syscall.Flock(int(stock.Fd()), syscall.LOCK_EX))
	fetchPrice()
}

func start(count int, work func()) {
	for ; count > 0; count-- {
		go func() {
			for {
				work()
			}
		}()
	}
}

func main() {
	jobs := make(chan int)
	start(16, func() { <-jobs })
	start(1, func() { time.Sleep(200 * time.Millisecond) })
	start(4, map[string]func(){"lock": reserveStock, "ask": fetchPrice}[os.Args[1]])
	time.Sleep(300 * time.Millisecond)
	fmt.Println("paused")
	fmt.Scanln()
}
