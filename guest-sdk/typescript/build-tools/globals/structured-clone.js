// `structuredClone` for QuickJS.

import "core-js/modules/web.structured-clone.js";
