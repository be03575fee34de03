package main

import (
	"context"
	"slices"

	"connectrpc.com/connect"
	pprof "github.com/grafana/pyroscope/api/gen/proto/go/google/v1"
	push "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
)

type pusher struct{}

func (pusher) Push(
	_ context.Context, request *connect.Request[push.PushRequest],
) (*connect.Response[push.PushResponse], error) {
	for _, series := range request.Msg.Series {
		for _, raw := range series.Samples {
			profile := &pprof.Profile{}
			if err := profile.UnmarshalVT(raw.RawProfile); err != nil {
				return nil, connect.NewError(connect.CodeInvalidArgument, err)
			}
			for _, sample := range profile.Sample {
				labels := map[string]string{}
				for _, label := range series.Labels {
					labels[label.Name] = label.Value
				}
				for _, label := range sample.Label {
					labels[profile.StringTable[label.Key]] = profile.StringTable[label.Str]
				}
				report(map[string]any{
					"labels": labels,
					"start":  profile.TimeNanos,
					"stack":  functions(profile, sample),
					"nanos":  sample.Value[0] * profile.Period,
				})
			}
		}
	}
	return connect.NewResponse(&push.PushResponse{}), nil
}

// functions gives a sample's stack, outermost first.
func functions(profile *pprof.Profile, sample *pprof.Sample) (stack []string) {
	for _, id := range sample.LocationId {
		for _, line := range profile.Location[id-1].Line {
			stack = append(stack, profile.StringTable[profile.Function[line.FunctionId-1].Name])
		}
	}
	slices.Reverse(stack)
	return stack
}
