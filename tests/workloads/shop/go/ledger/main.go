// The ledger is the peer that other services call, and that can be made slow.
package main

import (
	"fmt"
	"net/http"
	"time"

	"shop/service"
)

func charge(response http.ResponseWriter, _ *http.Request) {
	if service.IsOn("slow-peer") {
		time.Sleep(800 * time.Millisecond)
	}
	fmt.Fprintln(response, "charged")
}

func audit(response http.ResponseWriter, _ *http.Request) {
	if service.IsOn("monitor") {
		time.Sleep(700 * time.Millisecond)
	}
	fmt.Fprintln(response, "audited")
}

func main() {
	http.HandleFunc("/charge", charge)
	http.HandleFunc("/audit", audit)
	service.Serve()
}
