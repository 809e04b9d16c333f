package peers

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// chart draws our throughput and the best peer's, a pair of bars for each row.
// Rows differ a thousandfold, so each has its own scale, from zero.
func chart(results []result, setting string) []byte {
	const width, left, longestBar, rowHeight = 920, 240, 310, 54
	var body bytes.Buffer
	text := func(x, y int, style, s string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, style, html.EscapeString(s))
	}
	text(16, 28, `font-size="16" font-weight="bold"`, "Lock-and-unlock cycles a second, beside the best peer on each workload")
	text(16, 48, `fill="#57606a"`, "Each pair has its own scale; "+setting)

	y := 68
	for _, r := range results {
		st := r.standing(r.headlines[0])
		if st.figure != cyclesPerSecond || math.IsNaN(st.lead()) {
			continue
		}
		bar := func(y int, value float64, colour, label string) {
			length := int(longestBar * value / max(st.us, st.them))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"18\" fill=\"%s\"/>\n", left, y, length, colour)
			text(left+length+6, y+14, "", number(value)+" "+label)
		}
		text(left-10, y+24, `text-anchor="end"`, r.title)
		bar(y, st.us, "#0969da", fmt.Sprintf("%s (%.1f×)", ours.name, st.lead()))
		bar(y+20, st.them, "#afb8c1", st.rival)
		y += rowHeight
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y, &body)
}
