package server

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// route is a method and a path, with the arguments that the path gives.
type route struct {
	method, path string
	arguments    []string
}

// routesOf also has the path without its last wildcard, where that argument may be left out.
func routesOf(operation *op.Operation) []route {
	var full route
	full.method, full.path, _ = strings.Cut(operation.Route, " ")
	for _, wildcard := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(full.path, -1) {
		full.arguments = append(full.arguments, wildcard[1])
	}
	if last := len(full.arguments) - 1; last >= 0 && !operation.Arguments().Member(full.arguments[last]).Required {
		return []route{full, {full.method, strings.TrimSuffix(full.path, "/{"+full.arguments[last]+"}"), full.arguments[:last]}}
	}
	return []route{full}
}

func addRoutes(mux *http.ServeMux, invoke op.Invoker, operation *op.Operation) {
	for _, route := range routesOf(operation) {
		mux.HandleFunc(route.method+" "+route.path, func(w http.ResponseWriter, r *http.Request) {
			arguments, err := argumentsOf(w, r, operation, route)
			if err != nil {
				answer(w, op.Failure(err))
				return
			}
			answer(w, invoke(r.Context(), operation, callerOf(r.Context()), arguments))
		})
	}
}

// argumentsOf joins the body's, the query's and the path's.
func argumentsOf(w http.ResponseWriter, r *http.Request, operation *op.Operation, route route) (*setting.Value, *fault.Error) {
	body, invalid := readBody(w, r)
	if invalid != nil {
		return nil, invalid
	}
	arguments, invalid := op.ParseArguments(body)
	if invalid != nil || (arguments.Shape != setting.Null && arguments.Shape != setting.Map) {
		return arguments, invalid
	}
	arguments.Shape = setting.Map
	others, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the query cannot be read: %w", err)
	}
	for _, name := range route.arguments {
		others.Add(name, r.PathValue(name))
	}
	if key := r.Header.Get("Idempotency-Key"); key != "" && operation.Arguments().Member("idempotency_key") != nil {
		others.Add("idempotency_key", key)
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		for _, text := range others[name] {
			if earlier := arguments.Get(name); earlier == nil {
				arguments.Entries = append(arguments.Entries, setting.Entry{Key: name, Value: op.Word(operation.Arguments().Member(name), text)})
			} else if earlier.Text != text {
				return nil, fault.New(fault.InvalidArgument, "the argument %s is given twice", fault.Quote(name)).Suggest("Give it once: in the path, the query or the body.")
			}
		}
	}
	return arguments, nil
}
