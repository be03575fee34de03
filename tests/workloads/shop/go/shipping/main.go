// Shipping spends its time on the CPU, so a quota or a dearer release shows in its latency.
package main

import (
	"fmt"
	"net/http"

	"shop/service"
)

// About 40 ms of work.
const routeSteps = 24_000_000

// On a CPU that is too slow for the quota, requests would otherwise pile up without end.
var slots = make(chan struct{}, 4)

// The linker sets this to "2" in the build that is deployed.
var release = "1"

//go:noinline
func planRoute(cost uint64) uint64 {
	for step := 0; step < routeSteps; step++ {
		cost = (cost ^ cost>>29) * 1099511628211
	}
	return cost
}

//go:noinline
func checkCustoms(cost uint64) uint64 {
	for step := 0; step < routeSteps/5; step++ {
		cost = (cost ^ cost>>29) * 1099511628211
	}
	return cost
}

func estimate(response http.ResponseWriter, _ *http.Request) {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	default:
		http.Error(response, "too many estimates", http.StatusServiceUnavailable)
		return
	}
	cost := planRoute(1)
	if release != "1" {
		cost = checkCustoms(cost)
	}
	fmt.Fprintf(response, `{"release":%s,"cost":%d}`, release, cost%100)
}

func main() {
	http.HandleFunc("/estimate", estimate)
	service.Serve()
}
