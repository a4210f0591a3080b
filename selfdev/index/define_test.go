package index

import "testing"

func TestDefinedBy(t *testing.T) {
	for line, want := range map[string]string{
		"func Open(dir string) error {\n":      "Open",
		"func (x *Index) rank() {\n":           "rank",
		"type Stats struct {\n":                "Stats",
		"    async def fetch(self):\n":         "fetch",
		"  def self.größe\n":                   "größe",
		"    pub(crate) fn poll<T>(\n":         "poll",
		"export const limit = 3\n":             "limit",
		"  handleClick(event) {\n":             "handleClick",
		"    public List<Node> children() {\n": "children",
		"static char *copy_name(int n,\n":      "copy_name",
		"#define MAX_SIZE 3\n":                 "MAX_SIZE",

		"  const local = 3\n":          "",
		"  if ready(x) {\n":            "",
		"  while(ready) {\n":           "",
		"  each(items, (item) => {\n":  "",
		"    fetch(url)\n":             "",
		"int declared_only(void);\n":   "",
		"// func Old() {\n":            "",
		"# class of errors\n":          "",
		"import type Thing from './t'": "",
		"func (":                       "",
		"\n":                           "",
	} {
		if got := definedBy(line); got != want {
			t.Errorf("%q defines %q, want %q", line, got, want)
		}
	}
}
