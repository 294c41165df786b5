package quickjson

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// A scanner steps through JSON text. A method that reports false leaves it at no certain place.
type scanner struct {
	data  []byte
	at    int
	depth int
	// Whether it has skipped any.
	hasSpaces bool
}

// The bytes that a string cannot hold without an escape.
var endsPlainText = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c == '"' || c == '\\'
	}
	return table
}()

// peek skips spaces, and gives the next byte, or zero at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
		s.hasSpaces = true
	}
	return 0
}

func (s *scanner) isAtEnd() bool { return s.peek() == 0 && s.at == len(s.data) }

// takes steps over the next byte if it is c.
func (s *scanner) takes(c byte) bool {
	if s.at < len(s.data) && s.data[s.at] == c {
		s.at++
		return true
	}
	return false
}

func (s *scanner) word(word string) bool {
	s.at += len(word)
	return s.at <= len(s.data) && string(s.data[s.at-len(word):s.at]) == word
}

// each reads an array or an object, whose opening bracket is next, with a call for each of its parts.
func (s *scanner) each(closing byte, part func() bool) bool {
	s.at++
	if s.depth++; s.depth > maxDepth {
		return false
	}
	for more := s.peek() != closing; more; more = s.peek() == ',' && s.takes(',') {
		if !part() {
			return false
		}
	}
	s.depth--
	return s.takes(closing)
}

// quoted reads a string with its quotes. It is plain if it is ASCII without escapes.
func (s *scanner) quoted() (quoted []byte, isPlain, ok bool) {
	if s.peek() != '"' {
		return nil, false, false
	}
	var union byte
	for data, at := s.data, s.at+1; at < len(data); at++ {
		switch c := data[at]; {
		case !endsPlainText[c]:
			union |= c
		case c == '"':
			quoted, s.at = data[s.at:at+1], at+1
			return quoted, union < utf8.RuneSelf, true
		case c == '\\' && isEscape(data[at+1:]):
			union |= utf8.RuneSelf
			at++
		default:
			return nil, false, false
		}
	}
	return nil, false, false
}

func isEscape(rest []byte) bool {
	if len(rest) > 4 && rest[0] == 'u' {
		return strings.Trim(string(rest[1:5]), "0123456789abcdefABCDEF") == ""
	}
	return len(rest) > 0 && strings.IndexByte(`"\/bfnrt`, rest[0]) >= 0
}

func (s *scanner) text() (string, bool) {
	quoted, isPlain, ok := s.quoted()
	if !ok {
		return "", false
	}
	content := string(quoted[1 : len(quoted)-1])
	if isPlain || strings.IndexByte(content, '\\') < 0 && utf8.ValidString(content) {
		return content, true
	}
	var unescaped string
	err := json.Unmarshal(quoted, &unescaped)
	return unescaped, err == nil
}

func (s *scanner) colon() bool { return s.peek() == ':' && s.takes(':') }

// number gives nil if no number is next.
func (s *scanner) number() []byte {
	start := s.at
	s.takes('-')
	if !s.takes('0') && !s.digits() || s.takes('.') && !s.digits() {
		return nil
	}
	if s.takes('e') || s.takes('E') {
		if _ = s.takes('+') || s.takes('-'); !s.digits() {
			return nil
		}
	}
	return s.data[start:s.at]
}

func (s *scanner) digits() bool {
	start, at := s.at, s.at
	for at < len(s.data) && s.data[at]-'0' <= 9 {
		at++
	}
	s.at = at
	return at > start
}

// skip checks a value and steps over it.
func (s *scanner) skip() bool {
	switch s.peek() {
	case '"':
		_, _, ok := s.quoted()
		return ok
	case '{':
		return s.each('}', func() bool {
			_, _, ok := s.quoted()
			return ok && s.colon() && s.skip()
		})
	case '[':
		return s.each(']', s.skip)
	case 't':
		return s.word("true")
	case 'f':
		return s.word("false")
	case 'n':
		return s.word("null")
	default:
		return s.number() != nil
	}
}
