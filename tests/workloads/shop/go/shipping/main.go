// Shipping spends its time on the CPU, so a quota or a dearer release shows in its latency.
package main

import (
	"fmt"
	"net/http"

	"shop/service"
)

// About 25 ms of work.
const routeSteps = 12_000_000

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
