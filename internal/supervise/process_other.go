//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

func ownExecutable() (string, error) { return os.Executable() }

// dieWithParent has no portable equivalent.
func dieWithParent(*syscall.SysProcAttr) {}

// adoptOrphans has no portable equivalent.
func adoptOrphans() {}

// descendants needs /proc. Without it, a family is the command's own group.
func descendants(func(process) bool) {}
