package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect"
	pprof "github.com/grafana/pyroscope/api/gen/proto/go/google/v1"
	push "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
)

type pusher struct{}

// seen holds the series and timestamp of each profile so far. Pyroscope's compaction keeps one
// profile for each, and so does this.
var seen sync.Map

var faults = map[string]connect.Code{"429": connect.CodeResourceExhausted, "500": connect.CodeInternal}

// Push keeps the good series of a request that fails, as Pyroscope does.
func (pusher) Push(
	_ context.Context, request *connect.Request[push.PushRequest],
) (*connect.Response[push.PushResponse], error) {
	content, _ := os.ReadFile(*answer)
	status, unwanted, _ := strings.Cut(string(content), " ")
	var failure error
	for _, series := range request.Msg.Series {
		seriesLabels := map[string]string{}
		for _, label := range series.Labels {
			seriesLabels[label.Name] = label.Value
		}
		if unwanted != "" && (seriesLabels["service_name"] == unwanted || seriesLabels["__name__"] == unwanted) {
			failure = connect.NewError(faults[status], errors.New("not this service"))
			continue
		}
		for _, raw := range series.Samples {
			profile := &pprof.Profile{}
			if err := profile.UnmarshalVT(raw.RawProfile); err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
			if _, found := seen.LoadOrStore(fmt.Sprint(seriesLabels, profile.TimeNanos), true); found {
				report(map[string]any{"twin": true})
				continue
			}
			for _, sample := range profile.Sample {
				labels := maps.Clone(seriesLabels)
				for _, label := range sample.Label {
					labels[profile.StringTable[label.Key]] = profile.StringTable[label.Str]
				}
				report(map[string]any{
					"labels": labels,
					"type":   profileType(seriesLabels["__name__"], profile),
					"start":  profile.TimeNanos,
					"stack":  functions(profile, sample),
					"weight": sample.Value[0] * profile.Period,
				})
			}
		}
	}
	if failure != nil {
		return nil, failure
	}
	return connect.NewResponse(&push.PushResponse{}), nil
}

// profileType is what Pyroscope files the profile's first column under.
func profileType(name string, profile *pprof.Profile) string {
	for _, of := range []*pprof.ValueType{profile.SampleType[0], profile.PeriodType} {
		name += ":" + profile.StringTable[of.Type] + ":" + profile.StringTable[of.Unit]
	}
	return name
}

// functions gives a sample's stack, outermost first. As in Pyroscope's flame graph, a location with
// no function is left out.
func functions(profile *pprof.Profile, sample *pprof.Sample) (stack []string) {
	for _, id := range sample.LocationId {
		for _, line := range profile.Location[id-1].Line {
			stack = append(stack, profile.StringTable[profile.Function[line.FunctionId-1].Name])
		}
	}
	slices.Reverse(stack)
	return stack
}
