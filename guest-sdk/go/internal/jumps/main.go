// Command jumps rewrites a module from Go's linker in place, so that its jumps are plain branches.
//
// Go compiles a function to one loop around a table of its blocks, since it must be able to resume
// at any of them. Every `if` and `for` then goes back through that table, which costs an indirect
// jump and the host's check of the time limit. This keeps the table for resuming only.
package main

import (
	"encoding/binary"
	"os"
)

const headerBytes, codeSection = 8, 10

func main() {
	if err := rewriteFile(os.Args[1]); err != nil {
		os.Stderr.WriteString(err.Error() + "\n")
		os.Exit(1)
	}
}

func rewriteFile(path string) error {
	module, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, rewriteModule(module), 0o644)
}

// Go's stack traces count blocks and not bytes, so no other section refers to an offset in the code.
func rewriteModule(module []byte) []byte {
	from := reader{data: module}
	out := append([]byte(nil), from.take(headerBytes)...)
	for !from.isEmpty() {
		id := from.byte()
		section := from.take(from.number())
		if id == codeSection {
			section = rewriteCode(section)
		}
		out = appendSized(append(out, id), section)
	}
	return out
}

func rewriteCode(section []byte) []byte {
	from := reader{data: section}
	count := from.number()
	out := binary.AppendUvarint(nil, uint64(count))
	for range count {
		body := from.take(from.number())
		if parsed, ok := parseFunction(body); ok {
			body = parsed.write()
		}
		out = appendSized(out, body)
	}
	return out
}

func appendSized(out, content []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(content))), content...)
}
