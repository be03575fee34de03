// Pricing quotes prices from a table of rates, which a goroutine refreshes.
package main

import (
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"time"

	"shop/service"
)

// At 7 quotes a second, these come to 1 MB a minute.
const quoteBytes = 2400

var (
	ratesLock sync.Mutex
	rate      = 1

	historyLock sync.Mutex
	history     [][]byte
)

func refreshRates() {
	for range time.Tick(time.Second) {
		ratesLock.Lock()
		rate = fetchRate()
		ratesLock.Unlock()
	}
}

func fetchRate() int {
	if service.IsOn("go-mutex") {
		time.Sleep(600 * time.Millisecond)
	}
	return 1 + time.Now().Second()
}

func currentRate() int {
	ratesLock.Lock()
	defer ratesLock.Unlock()
	return rate
}

// buildPriceList is the churn: it allocates 1 MB, and nothing keeps it.
func buildPriceList(rate int) [][]byte {
	pages := make([][]byte, 256)
	for number := range pages {
		pages[number] = make([]byte, 4096)
		pages[number][0] = byte(number + rate)
	}
	return pages
}

func rememberQuote(page []byte) int {
	historyLock.Lock()
	defer historyLock.Unlock()
	if service.IsOn("go-leak") {
		kept := make([]byte, quoteBytes)
		copy(kept, page)
		history = append(history, kept)
	}
	return len(history)
}

func watchPrice() {
	changes := make(chan int)
	go awaitPriceChange(changes)
	if !service.IsOn("goroutine-leak") {
		close(changes)
	}
}

func awaitPriceChange(changes <-chan int) {
	<-changes
}

func quote(response http.ResponseWriter, _ *http.Request) {
	pages := buildPriceList(currentRate())
	remembered := rememberQuote(pages[0])
	watchPrice()
	fmt.Fprintf(response, `{"remembered":%d,"goroutines":%d}`, remembered, runtime.NumGoroutine())
}

func main() {
	go refreshRates()
	http.HandleFunc("/quote", quote)
	service.Serve()
}
