package server

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/op"
)

// The parts of OpenAPI 3.1 that the routes need.
type (
	openAPI struct {
		OpenAPI    string                         `json:"openapi"`
		Info       apiInfo                        `json:"info"`
		Paths      map[string]map[string]apiRoute `json:"paths"`
		Components json.RawMessage                `json:"components"`
		Security   json.RawMessage                `json:"security"`
	}
	apiInfo struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	apiRoute struct {
		ID          string          `json:"operationId"`
		Summary     string          `json:"summary"`
		Description string          `json:"description"`
		Parameters  []apiParameter  `json:"parameters,omitempty"`
		Body        *apiBody        `json:"requestBody,omitempty"`
		Responses   json.RawMessage `json:"responses"`
	}
	apiParameter struct {
		Name     string          `json:"name"`
		In       string          `json:"in"`
		Required bool            `json:"required"`
		Schema   *setting.Schema `json:"schema"`
	}
	apiBody struct {
		Content map[string]apiContent `json:"content"`
	}
	apiContent struct {
		Schema *setting.Schema `json:"schema"`
	}
)

const (
	apiComponents = `{"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": {"Envelope": {
		"type": "object", "required": ["ok", "summary", "result", "error"], "properties": {
			"ok": {"type": "boolean"}, "summary": {"type": "object"}, "result": {"type": "object"},
			"error": {"type": ["object", "null"], "required": ["code", "message"], "properties": {
				"code": {"type": "string"}, "message": {"type": "string"}, "suggestion": {"type": "string"}, "configPath": {"type": "string"},
				"line": {"type": "integer"}, "column": {"type": "integer"}, "fix": {"type": "object"}}}}}}}`
	apiEnvelope  = `"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Envelope"}}}`
	apiResponses = `{"200": {"description": "The envelope is ok.", ` + apiEnvelope + `}, "default": {"description": "The envelope has an error.", ` + apiEnvelope + `}}`
)

func describe(registry *op.Registry, version string) openAPI {
	api := openAPI{"3.1.0", apiInfo{"Penstock", version}, map[string]map[string]apiRoute{}, json.RawMessage(apiComponents), json.RawMessage(`[{"token": []}]`)}
	for _, operation := range registry.Operations {
		if operation.Route == "" {
			continue
		}
		routes := routesOf(operation)
		for i, route := range routes {
			described := describeRoute(operation, route, routes[0].arguments)
			if i > 0 {
				described.ID += "_all"
			}
			if api.Paths[route.path] == nil {
				api.Paths[route.path] = map[string]apiRoute{}
			}
			api.Paths[route.path][strings.ToLower(route.method)] = described
		}
	}
	return api
}

// describeRoute leaves out the arguments that only the operation's longer path has.
func describeRoute(operation *op.Operation, route route, inPaths []string) apiRoute {
	described := apiRoute{ID: operation.Name, Summary: operation.Title, Description: operation.Description, Responses: json.RawMessage(apiResponses)}
	body := setting.Field{Kind: setting.KindObject}
	for _, field := range operation.Arguments().Fields {
		switch {
		case slices.Contains(route.arguments, field.Name):
			described.Parameters = append(described.Parameters, apiParameter{field.Name, "path", true, field.Schema()})
		case slices.Contains(inPaths, field.Name):
		case route.method == http.MethodGet:
			described.Parameters = append(described.Parameters, apiParameter{field.Name, "query", field.Required, field.Schema()})
		default:
			body.Fields = append(body.Fields, field)
		}
	}
	if len(body.Fields) > 0 {
		described.Body = &apiBody{map[string]apiContent{"application/json": {body.Schema()}}}
	}
	return described
}
