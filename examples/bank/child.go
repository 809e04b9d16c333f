//go:build unix

package main

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"os/exec"
	"strings"
)

// A child is a process that prints one line when it is ready, and runs until
// its standard input ends. So it ends with its parent, even one that is killed.
type child struct {
	cmd   *exec.Cmd
	input io.Closer
}

// startChild returns once the child is ready, with the line that it printed.
func startChild(cmd *exec.Cmd) (*child, string, error) {
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, "", err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, "", err
	}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, "", err
	}
	c := &child{cmd, input}
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return nil, "", cmp.Or(c.stop(), err)
	}
	return c, strings.TrimSpace(line), nil
}

// stop waits for the child to end.
func (c *child) stop() error {
	_ = c.input.Close()
	return c.cmd.Wait()
}
