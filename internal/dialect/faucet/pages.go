package faucet

import (
	"slices"
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/internal/dialect"
)

// bodyField spells a key of the body, or a JSON Pointer into it, with dots.
func (k *keys) bodyField(name string) *setting.Value {
	field := k.word(name)
	if field == nil {
		return nil
	}
	steps := []string{field.Text}
	if strings.HasPrefix(field.Text, "/") {
		steps = pointerSteps(field.Text)
	}
	if slices.ContainsFunc(steps, func(step string) bool { return strings.Contains(step, ".") || strings.Trim(step, "0123456789") == "" }) {
		k.unsupported(field, "%s cannot lead into a list, or to a key with a dot", name).Suggest(removeIt)
	}
	return dialect.Text(field, strings.Join(steps, "."))
}

func (c sourceConfig) restPages() *setting.Value {
	if c.value("pagination") == nil {
		return typed(c.at, "none").Value
	}
	k := c.block("pagination")
	switch k.variant([]string{"None", "Cursor", "CursorInBody", "LinkHeader", "NextLinkInBody", "PageNumber", "Offset", "OffsetInBody"}, "RecordFieldCursor") {
	case "Cursor":
		k.need("next_token_path", "param_name")
		return typed(k.at, "cursor").Set("next", k.text("next_token_path")).Set("param", k.text("param_name")).Value
	case "CursorInBody":
		k.need("next_token_path", "body_cursor_field")
		return typed(k.at, "cursor").Set("next", k.text("next_token_path")).SetText("in", "body").Set("param", k.bodyField("body_cursor_field")).Value
	case "LinkHeader":
		return typed(k.at, "link").Value
	case "NextLinkInBody":
		k.need("next_link_path")
		return typed(k.at, "next_url").Set("next", k.text("next_link_path")).Value
	case "PageNumber":
		k.need("param_name")
		pages := typed(k.at, "page").Set("param", k.text("param_name")).Set("start", k.number("start_page"))
		if size, param := k.number("page_size"), k.text("page_size_param"); size != nil {
			pages.Set("size", size).Set("size_param", param)
		}
		return pages.Value
	case "Offset":
		k.need("offset_param", "limit_param", "limit")
		return typed(k.at, "offset").Set("param", k.text("offset_param")).Set("size", k.number("limit")).Set("size_param", k.text("limit_param")).Set("total", k.text("total_path")).Value
	case "OffsetInBody":
		k.need("offset_field", "limit_field", "limit")
		k.tuning("stop_when_short")
		k.refuse(removeIt, "rows_path")
		return typed(k.at, "offset").SetText("in", "body").Set("param", k.bodyField("offset_field")).
			Set("size", k.number("limit")).Set("size_param", k.bodyField("limit_field")).Set("total", k.text("total_path")).Value
	}
	return typed(k.at, "none").Value
}

func (c sourceConfig) graphQLPages() *setting.Value {
	size := c.numberOr("batch_size", 1000)
	if c.value("pagination") == nil {
		return typed(c.at, "none").Value
	}
	k := c.block("pagination")
	variable := func(name string) *setting.Value { return around("variables.", k.bodyField(name), "") }
	if k.value("type") != nil {
		k.variant([]string{"Offset"})
		k.need("offset_variable", "page_size")
		k.tuning("stop_when_short=false")
		k.refuse("Declare the offset as a variable of the query.", "substitute_in_query=false")
		return typed(k.at, "offset").SetText("in", "body").Set("param", variable("offset_variable")).Set("size", k.number("page_size")).Value
	}
	k.need("has_next_page_path", "cursor_path", "cursor_variable", "page_size_variable")
	pages := typed(k.at, "cursor").SetText("in", "body").Set("param", variable("cursor_variable")).Set("next", k.text("cursor_path")).Set("more", k.text("has_next_page_path"))
	if param := variable("page_size_variable"); size.Text != "0" {
		pages.Set("size", size).Set("size_param", param)
	}
	return pages.Value
}
