//go:build unix && !linux

package main

import (
	"os"
	"syscall"
)

func ownExecutable() (string, error) { return os.Executable() }

// dieWithParent has no equivalent here: the guard does that job alone.
func dieWithParent(*syscall.SysProcAttr) {}

// withDescendants needs /proc. Without it, a family is the command's own group.
func withDescendants(groups []int) []int { return groups }
