module rule

go 1.26

require mortise v0.0.0

require github.com/segmentio/fasthash v1.0.3

// `mortise build` writes the SDK there.
replace mortise => ./.mortise/guest-sdk/go
