/* The progress bar. It needs nothing of a terminal but the carriage return. */
#include "progress.h"

#include <stdio.h>
#include <string.h>

static const double redraw_seconds = 0.1; /* smooth to the eye, and no load on a slow line */
static const double settle_seconds = 0.5; /* a rate taken over less than this is noise */
static const double minute = 60;

enum { MAX_BAR_COLUMNS = 30, MIN_BAR_COLUMNS = 8 };
enum { FIGURE_COLUMNS = 52 }; /* " 100%  1.00 GiB of 3.00 GiB  1.00 GiB/s  999 s left" */
enum { PERCENT_COLUMNS = 5 };

static void describe(char *text, size_t capacity, uint64_t done, uint64_t total, double seconds)
{
    int percent = done < total ? (int)(100 * (double)done / (double)total) : 100;
    int used = snprintf(text, capacity, " %3d%%  %*s of %s", percent, SIZE_COLUMNS,
                        size_phrase(done).text, size_phrase(total).text);
    text += used;
    capacity -= (size_t)used;
    if (done >= total) {
        (void)snprintf(text, capacity, "  finishing");
    } else if (done && seconds >= settle_seconds) {
        double rate = (double)done / seconds;
        double left = (double)(total - done) / rate + 0.5;
        bool slow = left >= 2 * minute;
        (void)snprintf(text, capacity, "  %s/s  %.0f %s left", size_phrase((uint64_t)rate).text,
                       slow ? left / minute : left, slow ? "min" : "s");
    }
}

void progress_update(progress_bar *bar, const char *label, uint64_t done, uint64_t total)
{
    if (!bar->out)
        return;
    double now = system_seconds();
    if (bar->label != label) {
        bar->label = label;
        bar->started = now;
    } else if (now - bar->drawn < redraw_seconds && done < total) {
        return;
    }
    bar->drawn = now;

    /* The last column stays free: a line that wraps cannot be redrawn. */
    int framing = (int)(strlen(label) + strlen(" []"));
    int room = system_display_of(bar->out->file).columns - 1 - framing;
    int figure_columns =
        room - FIGURE_COLUMNS >= MIN_BAR_COLUMNS ? FIGURE_COLUMNS : PERCENT_COLUMNS;
    int bar_columns = room - figure_columns;
    if (bar_columns < 1)
        return;
    if (bar_columns > MAX_BAR_COLUMNS)
        bar_columns = MAX_BAR_COLUMNS;
    char figures[2 * FIGURE_COLUMNS];
    describe(figures, sizeof figures, done, total, now - bar->started);

    print_format(bar->out, "\r%s [", label);
    print_bar(bar->out, ACCENT, done, total, bar_columns);
    print_format(bar->out, "]%-*.*s", figure_columns, figure_columns, figures);
    printer_flush(bar->out);
    bar->columns = framing + bar_columns + figure_columns;
}

void progress_erase(progress_bar *bar)
{
    if (!bar->columns)
        return;
    /* Two more, for the ^C that the terminal may have echoed. */
    int columns = bar->columns + (int)strlen("^C");
    int most = system_display_of(bar->out->file).columns - 1;
    print(bar->out, "\r");
    print_spaces(bar->out, columns < most ? columns : most);
    print(bar->out, "\r");
    printer_flush(bar->out);
    bar->columns = 0;
}
