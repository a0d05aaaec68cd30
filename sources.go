// Package penstock carries the source of the packages that a plugin is built with.
package penstock

import "embed"

// Sources holds them, as they stand in this module.
//
//go:embed fault record connector internal/wire
var Sources embed.FS
