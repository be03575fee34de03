// The OpenTelemetry collector with its OTLP receiver, and an exporter that prints each sample as
// the collector understood it, as a line of JSON. The exporter fails as the file "answer" says, and
// drops twins as a Pyroscope behind the collector would.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/service/telemetry"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// seen holds the series and timestamp of each profile so far.
var seen sync.Map

// fault is the status for each request of more than Above samples. Delay is in seconds.
// With Stored, the request is taken all the same, as when a gateway gives up on a slow server.
type fault struct {
	Code    codes.Code
	Message string
	Delay   time.Duration
	Above   int
	Stored  bool
}

func report(record map[string]any) {
	if err := json.NewEncoder(os.Stdout).Encode(record); err != nil {
		panic(err)
	}
}

func refusal(request pprofile.Profiles) (isStored bool, err error) {
	var wanted fault
	content, _ := os.ReadFile("answer")
	if json.Unmarshal(content, &wanted) != nil || request.SampleCount() <= wanted.Above {
		return true, nil
	}
	report(map[string]any{"fault": wanted.Code, "at": time.Now().UnixMilli()})
	answer := status.New(wanted.Code, wanted.Message)
	if wanted.Delay > 0 {
		delay := durationpb.New(wanted.Delay * time.Second)
		answer, _ = answer.WithDetails(&errdetails.RetryInfo{RetryDelay: delay})
	}
	return wanted.Stored, answer.Err()
}

// isTwin tells series apart by their type and string attributes, since Pyroscope drops the others.
func isTwin(resource pprofile.ResourceProfiles, profile pprofile.Profile, profileType string) bool {
	labels := map[string]string{}
	for name, value := range resource.Resource().Attributes().All() {
		labels[name] = value.Str()
	}
	_, found := seen.LoadOrStore(fmt.Sprint(profileType, labels, uint64(profile.Time())), true)
	return found
}

type printer struct {
	component.StartFunc
	component.ShutdownFunc
}

func (printer) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (printer) ConsumeProfiles(_ context.Context, request pprofile.Profiles) error {
	isStored, err := refusal(request)
	if !isStored {
		return err
	}
	tables := request.Dictionary()
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	name := func(of pprofile.ValueType) string { return text(of.TypeStrindex()) + ":" + text(of.UnitStrindex()) }
	for _, resource := range request.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				profileType := name(profile.SampleType()) + ":" + name(profile.PeriodType())
				twin := isTwin(resource, profile, profileType)
				report(map[string]any{"twin": twin, "profile_id": profile.ProfileID().String()})
				if twin {
					continue
				}
				for _, sample := range profile.Samples().All() {
					stack, buildIDs := resolve(tables, sample)
					labels := resource.Resource().Attributes().AsRaw()
					// As Pyroscope reads a link.
					if link := sample.LinkIndex(); link != 0 {
						labels["span_id"] = tables.LinkTable().At(int(link)).SpanID().String()
					}
					report(map[string]any{
						"labels":    labels,
						"type":      profileType,
						"start":     uint64(profile.Time()),
						"times":     sample.TimestampsUnixNano().AsRaw(),
						"stack":     stack,
						"build_ids": buildIDs,
						"weight":    sample.Values().At(0) * profile.Period(),
					})
				}
			}
		}
	}
	return err
}

// resolve gives a sample's functions, outermost first, and the build IDs of its mappings.
func resolve(tables pprofile.ProfilesDictionary, sample pprofile.Sample) (stack, buildIDs []string) {
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	for _, index := range tables.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
		location := tables.LocationTable().At(int(index))
		for _, line := range location.Lines().All() {
			function := tables.FunctionTable().At(int(line.FunctionIndex()))
			stack = append(stack, text(function.NameStrindex()))
		}
		mapping := tables.MappingTable().At(int(location.MappingIndex()))
		for _, index := range mapping.AttributeIndices().All() {
			attribute := tables.AttributeTable().At(int(index))
			if text(attribute.KeyStrindex()) == "process.executable.build_id.gnu" {
				buildIDs = append(buildIDs, attribute.Value().Str())
			}
		}
	}
	slices.Reverse(stack)
	return stack, buildIDs
}

func factories() (all otelcol.Factories, err error) {
	noConfig := func() component.Config { return &struct{}{} }
	create := func(context.Context, exporter.Settings, component.Config) (xexporter.Profiles, error) {
		return printer{}, nil
	}
	printing := xexporter.NewFactory(component.MustNewType("print"), noConfig,
		xexporter.WithProfiles(create, component.StabilityLevelAlpha))
	// Without telemetry of its own, the collector opens no other port.
	all.Telemetry = telemetry.NewFactory(noConfig)
	if all.Receivers, err = otelcol.MakeFactoryMap(otlpreceiver.NewFactory()); err != nil {
		return all, err
	}
	all.Exporters, err = otelcol.MakeFactoryMap[exporter.Factory](printing)
	return all, err
}

func main() {
	settings := otelcol.CollectorSettings{BuildInfo: component.NewDefaultBuildInfo(), Factories: factories}
	settings.ConfigProviderSettings.ResolverSettings = confmap.ResolverSettings{
		ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory()},
		DefaultScheme:     "file",
	}
	if otelcol.NewCommand(settings).Execute() != nil {
		os.Exit(1)
	}
}
