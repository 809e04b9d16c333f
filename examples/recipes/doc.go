// Package recipes holds the Go code of the README and the manual, so that tests
// can run it. Change a recipe here, and then copy it to its page: a test fails
// if a page shows code that is not in the repository.
package recipes

import "context"

// work stands for the reader's own work. Each test sets it.
var work func(context.Context) error
