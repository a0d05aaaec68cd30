//go:build !linux

package cli

func runAsBatchJob() {}
