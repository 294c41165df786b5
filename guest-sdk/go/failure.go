package mortise

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"unsafe"

	memory "mortise/internal/wit/runtime"
)

// Errorf is [fmt.Errorf] with the caller's file and line in front.
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%s%w", location(), fmt.Errorf(format, args...))
}

// guard runs one call. A panic fails it as an error does, which spares the host a new instance.
func guard(run func() error) (outcome unsafe.Pointer) {
	defer func() {
		if outcome == nil {
			outcome = failed(fmt.Sprintf("%spanic: %v", location(), recover()))
		}
		pending = pending[:0]
		forgetRequest()
		memory.Unpin()
	}()
	if err := run(); err != nil {
		return failed(err.Error())
	}
	return respond(0, pending)
}

func failed(message string) unsafe.Pointer { return respond(1, []byte(validText(message))) }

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
