module rule

go 1.26

require mortise v0.0.0

// `mortise build` writes the SDK there.
replace mortise => ./.mortise/guest-sdk/go
