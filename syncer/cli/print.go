package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"
)

// print writes a result as JSON, or else calls asText.
func (a *App) print(result any, asText func(io.Writer)) error {
	if a.command.JSON {
		out := json.NewEncoder(a.process.Out)
		out.SetIndent("", "  ")
		return out.Encode(result)
	}
	out := bufio.NewWriter(a.process.Out)
	asText(out)
	return out.Flush()
}

// say writes a line. Names and messages can come from anybody's manifest, so each value is made printable.
func say(w io.Writer, format string, values ...any) {
	safe := lo.Map(values, func(value any, _ int) any { return printable(fmt.Sprint(value)) })
	fmt.Fprintf(w, format+"\n", safe...)
}

// printable quotes a text that could steer a terminal, or pass for several lines.
func printable(text string) string {
	isControl := func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }
	if strings.ContainsFunc(text, isControl) {
		return strconv.Quote(text)
	}
	return text
}
