package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	pprof "github.com/grafana/pyroscope/api/gen/proto/go/google/v1"
)

var (
	burst  = flag.Float64("burst", 2<<20, "the bytes of profiles that are taken at once")
	rate   = flag.Float64("rate", 4<<20, "the bytes of profiles that are taken each second")
	maxAge = flag.Duration("max-age", time.Hour, "an older profile gets 400")
)

var faults = map[string]connect.Code{"429": connect.CodeResourceExhausted, "500": connect.CodeInternal}

// spent is how much of the burst was in use at a time.
var spent struct {
	sync.Mutex
	bytes float64
	at    time.Time
}

func spend(bytes float64) bool {
	spent.Lock()
	defer spent.Unlock()
	spent.bytes, spent.at = max(0, spent.bytes-time.Since(spent.at).Seconds()**rate), time.Now()
	if spent.bytes+bytes > *burst {
		return false
	}
	spent.bytes += bytes
	return true
}

// objection says why one series is not stored, in Pyroscope's words where it has some.
func objection(labels map[string]string, profile *pprof.Profile) error {
	content, _ := os.ReadFile(*answer)
	status, unwanted, _ := strings.Cut(string(content), " ")
	if unwanted != "" && (labels["service_name"] == unwanted || labels["__name__"] == unwanted) {
		return connect.NewError(faults[status], errors.New("not this service"))
	}
	if size := profile.SizeVT(); !spend(float64(size)) {
		exceeded := fmt.Errorf("push rate limit (%.0f B) exceeded while adding %d B", *rate, size)
		return connect.NewError(connect.CodeResourceExhausted, exceeded)
	}
	now, taken := time.Now().UTC().Truncate(time.Millisecond), time.Unix(0, profile.TimeNanos).UTC()
	if from, to := now.Add(-*maxAge), now.Add(10*time.Minute); taken.Before(from) || taken.After(to) {
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(
			"profile with labels '%v' is outside of ingestion window (profile timestamp: %s, "+
				"the ingestion window starts at %s and ends at %s)", labels, taken, from, to))
	}
	return nil
}
