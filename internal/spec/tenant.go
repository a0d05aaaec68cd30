package spec

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
)

// ForTenant returns the name under which a pipeline runs for a tenant, or for none. Each so has its own positions, slot and dead letters.
func ForTenant(pipeline, tenant string) string { return strings.TrimSuffix(pipeline+"@"+tenant, "@") }

// TenantOf returns the one in such a name, or "".
func TenantOf(pipeline string) string {
	_, tenant, _ := strings.Cut(pipeline, "@")
	return tenant
}

// SinksAreTenants reports whether ${tenant} has a part in where each of its sinks writes.
func (p *Pipeline) SinksAreTenants() bool {
	return !slices.ContainsFunc(p.Graph.Active(), func(lane *engine.Lane) bool { return !p.Sink(lane).isTenants() })
}

func (e *End) isTenants() bool { return slices.Contains(directivesIn(e.places()...), "tenant") }

// SharedTargets warns of a tenant's run that overwrites what other tenants' runs may have written.
func (p *Pipeline) SharedTargets() fault.List {
	for _, lane := range p.Graph.Active() {
		if sink := p.Sink(lane); TenantOf(p.Name) != "" && sink.Text("write") != "" && lane.Write() == connector.Overwrite && !sink.isTenants() {
			warning := fault.New(fault.TrustTenant, "the template overwrites a target that is not named after the tenant, and so replaces what other tenants have written there").
				Suggest("Its author can put ${tenant} into the sink's path or table.")
			warning.Severity = fault.SeverityWarning
			return fault.List{warning}
		}
	}
	return nil
}
