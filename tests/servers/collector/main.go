// The OpenTelemetry collector with its OTLP receiver, and an exporter that prints each sample as
// the collector understood it, as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"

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
)

type printer struct {
	component.StartFunc
	component.ShutdownFunc
}

func (printer) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (printer) ConsumeProfiles(_ context.Context, request pprofile.Profiles) error {
	tables := request.Dictionary()
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	for _, resource := range request.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				for _, sample := range profile.Samples().All() {
					stack, buildIDs := resolve(tables, sample)
					err := json.NewEncoder(os.Stdout).Encode(map[string]any{
						"labels":    resource.Resource().Attributes().AsRaw(),
						"type":      text(profile.SampleType().TypeStrindex()),
						"start":     uint64(profile.Time()),
						"stack":     stack,
						"build_ids": buildIDs,
						"nanos":     sample.Values().At(0) * profile.Period(),
					})
					if err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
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
