package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"connectrpc.com/connect"
	pprof "github.com/grafana/pyroscope/api/gen/proto/go/google/v1"
	push "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
)

type pusher struct{}

// seen holds the series and timestamp of each profile so far. Pyroscope's compaction keeps one
// profile for each, and so does this.
var seen sync.Map

// Push judges each series by itself, as Pyroscope does: it keeps the good ones, and fails the
// request if any other is left. The error names each by its index, but Connect sends only the first
// coded error that it finds inside, so the client learns neither which series failed nor how many.
func (pusher) Push(
	_ context.Context, request *connect.Request[push.PushRequest],
) (*connect.Response[push.PushResponse], error) {
	var failures []error
	for index, series := range request.Msg.Series {
		seriesLabels := map[string]string{}
		for _, label := range series.Labels {
			seriesLabels[label.Name] = label.Value
		}
		for _, raw := range series.Samples {
			profile := &pprof.Profile{}
			if err := profile.UnmarshalVT(raw.RawProfile); err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
			if err := objection(seriesLabels, profile); err != nil {
				report(map[string]any{"rejected": connect.CodeOf(err).String()})
				failures = append(failures, fmt.Errorf("push series with index %d and id %s failed: %w", index, raw.ID, err))
				continue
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
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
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
