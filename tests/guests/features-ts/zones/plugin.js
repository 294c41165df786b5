// Writes a record's time in its zone, by each common way to do so.

import { TZDate } from "@date-fns/tz";
import { format } from "date-fns/format";
import { formatInTimeZone } from "date-fns-tz";
import dayjs from "dayjs";
import timezone from "dayjs/plugin/timezone.js";
import utc from "dayjs/plugin/utc.js";
import { DateTime } from "luxon";
import moment from "moment-timezone";
import { definePlugin } from "mortise-sdk";

dayjs.extend(utc);
dayjs.extend(timezone);

export default definePlugin((setup) => {
  const main = setup.output();
  return {
    processElement({ value: { ts, zone, locale = "de-DE", calendar } }) {
      const local = new Date(ts).toLocaleString(locale, { timeZone: zone, calendar });
      const byLibraries = new Set([
        DateTime.fromMillis(ts, { zone }).toFormat("yyyy-MM-dd HH:mm ZZ"),
        dayjs(ts).tz(zone).format("YYYY-MM-DD HH:mm Z"),
        formatInTimeZone(ts, zone, "yyyy-MM-dd HH:mm xxx"),
        format(new TZDate(ts, zone), "yyyy-MM-dd HH:mm xxx"),
        moment(ts).tz(zone).format("YYYY-MM-DD HH:mm Z"),
      ]);
      main.emit([local, ...byLibraries]);
    },
  };
});
