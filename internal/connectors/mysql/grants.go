package mysql

import "github.com/penstock-io/penstock/fault"

// A config that is screened may have its url from a connection, so the GRANT that it is told has no part of that.

func (c *conn) lacks(doing, right, on string) *fault.Error {
	return fault.New(fault.SourceDenied, "the user may not %s", doing).At("url").Suggest("As an administrator, run: GRANT %s ON %s TO %s;", right, on, c.grantee())
}

func (c *conn) grantee() string { return pick(c.env.Screen == nil, c.account, "'<user>'@'%'") }

// granted names a table for a GRANT, and whole its database.
func (c *conn) granted(name tableName) string {
	return c.grantedDatabase(name) + "." + syntax.Quote(name.table)
}
func (c *conn) whole(name tableName) string { return c.grantedDatabase(name) + ".*" }

func (c *conn) grantedDatabase(name tableName) string {
	return pick(c.env.Screen != nil && c.local(name).schema == "", "<database>", syntax.Quote(name.schema))
}
