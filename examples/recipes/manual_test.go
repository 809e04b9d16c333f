package recipes

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```(go|yaml)\n(.*?)^ *```")
	indentation = regexp.MustCompile(`(?m)^[ \t]+`)
)

// Each Go block must be consecutive, whole lines of one Go file that is under
// examples/ or is a test, at any indentation. YAML must be part of a YAML file.
func TestTheManualShowsOnlyCodeThatIsInTheRepository(t *testing.T) {
	repository := os.DirFS("../..")
	read := func(name string) string { return string(must(fs.ReadFile(repository, name))) }
	sources := map[string][]string{}
	check(t, fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		switch extension := path.Ext(name); {
		case extension == ".go" && (strings.HasPrefix(name, "examples/") || strings.HasSuffix(name, "_test.go")):
			sources["go"] = append(sources["go"], comparableLines("go", read(name)))
		case extension == ".yaml" || extension == ".yml":
			sources["yaml"] = append(sources["yaml"], comparableLines("yaml", read(name)))
		}
		return err
	}))

	blocks := 0
	for _, page := range append(must(fs.Glob(repository, "docs/*.md")), "README.md") {
		for _, match := range codeBlock.FindAllStringSubmatch(read(page), -1) {
			blocks++
			language, block := match[1], match[2]
			excerpt := comparableLines(language, block)
			if !slices.ContainsFunc(sources[language], func(source string) bool { return strings.Contains(source, excerpt) }) {
				t.Errorf("%s shows code that is in no file. Put it in examples/recipes, with a test that runs it:\n%s", page, block)
			}
		}
	}
	if blocks == 0 {
		t.Error("found no code in the manual")
	}
}

// comparableLines starts with a newline, so that an excerpt matches whole lines only.
func comparableLines(language, text string) string {
	if language == "go" {
		text = indentation.ReplaceAllString(text, "")
	}
	return "\n" + text
}
