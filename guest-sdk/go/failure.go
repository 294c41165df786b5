package mortise

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"mortise/internal/hooks"
	memory "mortise/internal/wit/runtime"
	wit "mortise/internal/wit/types"
)

// Errorf is [fmt.Errorf] with the caller's file and line in front.
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%s%w", location(), fmt.Errorf(format, args...))
}

// guard runs one call. A panic fails it as an error does, which spares the host a new instance.
func guard(call func() error) (outcome hooks.Outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			outcome = failed(fmt.Sprintf("%spanic: %v", location(), cause))
		}
		memory.Unpin()
	}()
	if err := call(); err != nil {
		return failed(err.Error())
	}
	return wit.Ok[wit.Unit, string](wit.Unit{})
}

func failed(message string) hooks.Outcome {
	return wit.Err[wit.Unit](validText(message))
}

// validText mends a string for the host, which traps on one that is not UTF-8.
func validText(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}

// With -trimpath, the project's own files are named after its module.
var projectPrefix = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return info.Main.Path + "/"
})

// location gives "file:line: " for the innermost frame in the project's own code.
func location() string {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if file, ok := strings.CutPrefix(frame.File, projectPrefix()); ok {
			return fmt.Sprintf("%s:%d: ", file, frame.Line)
		}
	}
	return ""
}
