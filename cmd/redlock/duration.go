package main

import (
	"errors"
	"strings"
	"time"
)

// duration is a flag that takes seconds, as flock does, or a Go duration.
type duration struct {
	time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 {
		return errors.New("give seconds (2.5) or a duration (500ms, 1h30m), from 0 up")
	}
	*d = duration{parsed, true}
	return nil
}

// String is empty for 0, which keeps "(default 0s)" out of the help.
func (d *duration) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

func (*duration) Type() string { return "duration" }

// brief rounds d to what a person wants to read.
func brief(d time.Duration) string {
	switch size := d.Abs(); {
	case size >= time.Minute:
		return d.Round(time.Second).String()
	case size >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	case size >= 10*time.Millisecond:
		return d.Round(time.Millisecond).String()
	default:
		return d.Round(10 * time.Microsecond).String()
	}
}
