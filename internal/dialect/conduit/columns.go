package conduit

import (
	"slices"

	"github.com/penstock-io/penstock/internal/dialect"
	"github.com/penstock-io/penstock/internal/transform/opencdc"
)

// What processors are to a table's typed columns.

// suitColumns is false too where a member of the key is read after its column has been edited, since a row has only the one.
func suitColumns(processors []*processor) bool {
	var edited []string
	for _, s := range processors {
		if s.onColumns == nil || slices.ContainsFunc(s.keyMembers, func(name string) bool { return slices.Contains(edited, name) }) {
			return false
		}
		for _, e := range s.edits {
			edited = append(edited, e.field[len(e.field)-1])
		}
	}
	return true
}

// conditionOnColumns reports whether the condition can be that of any transform, which sees no operation.
func conditionOnColumns(condition *template) (code string, said bool) {
	if condition == nil {
		return "true", true
	}
	on := &scope{columns: true}
	code = on.condition(condition).code
	return code, on.problem == "" && !on.readsOperation
}

func skipOnColumns(n node, condition *template) *dialect.Block {
	on, holds := &scope{columns: true}, "true"
	if condition != nil {
		holds = on.condition(condition).code
	}
	if on.problem != "" {
		return nil
	}
	// A delete has no .Payload.After to be judged by, so it passes unless the condition provides for it.
	guard := `_op != "truncate"`
	if on.readsAfter && !on.readsOperation {
		guard = `_op not in ["delete", "truncate"]`
	}
	return new(n.typed("skip").Set("where", n.at("condition").text(guard+" && "+holds)))
}

func (s *processor) editColumns(condition *template) *dialect.Block {
	holds, said := conditionOnColumns(condition)
	at, names := s.at("settings"), []string{}
	for _, e := range s.edits {
		if said = said && len(e.field) == 3 && e.field[0] == opencdc.Payload && e.field[1] == opencdc.After && !hasVariable(e.field[2]); said {
			names = append(names, e.field[2])
		}
	}
	if !said || len(names) == 0 {
		return nil
	}
	var block dialect.Block
	switch e := s.edits[0]; {
	case e.action == "set" && e.template != nil:
		on := &scope{columns: true}
		if block = at.assign(names[0], on.text(e.template).code); on.problem != "" || on.readsOperation {
			return nil
		}
	case e.action == "remove":
		block = at.typed("drop").Set("columns", at.list(eachWithDirectives(names)...)).Set("ignore_missing", at.yes())
	case e.action == "convert" && e.to != "time":
		block = at.typed("cast").Set("columns", at.block().SetText(names[0], directives(e.to)).Value).Set("ignore_missing", at.yes())
	case e.action == "rename":
		columns := at.block()
		for i, e := range s.edits {
			if slices.Contains(names, e.to) {
				return nil // Conduit renames them one after another
			}
			columns.SetText(names[i], directives(e.to))
		}
		block = at.typed("rename").Set("columns", columns.Value).Set("ignore_missing", at.yes())
	default:
		return nil
	}
	if condition != nil {
		block.Set("when", s.at("condition").text(holds))
	}
	return &block
}

// column is a reference, where rows are a table's.
func (s *scope) column(path opencdc.Path) value {
	v := value{path: path, kind: opaque}
	switch {
	case slices.Equal(path, opencdc.Path{opencdc.Operation}):
		s.readsOperation, v.kind, v.code = true, operation, `(_op == "insert" ? "create" : _op)`
	case slices.Equal(path, collectionPath()):
		v.kind, v.code = text, streamName
	case len(path) == 2 && path[0] == opencdc.Key, len(path) == 3 && path[1] == opencdc.After && path[0] == opencdc.Payload:
		s.readsAfter, v.kind, v.code = s.readsAfter || path[0] == opencdc.Payload, member, "$env?.["+quoted(path[len(path)-1])+"]"
	case len(path) > 2 && path[0] == opencdc.Payload && path[1] == opencdc.After:
		v.kind, v.code = member, s.column(path[:len(path)-1]).code+"["+quoted(path[len(path)-1])+"]"
	}
	return v
}
