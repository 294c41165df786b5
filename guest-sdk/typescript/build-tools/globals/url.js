// `URL` and `URLSearchParams` for QuickJS.

import "core-js/stable/url/index.js";
