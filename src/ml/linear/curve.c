/* The loss curve as SVG. */
#include "base/error.h"
#include "ml/linear/output.h"

#include <gc/ml/linear.h>

#include <math.h>

enum {
    WIDTH = 720,
    HEIGHT = 420,
    LEFT = 96,
    RIGHT = WIDTH - 32,
    TOP = 56,
    BOTTOM = HEIGHT - 56,
    MOST_DOTS = 60,
    MOST_POINTS = 4000
};

/* It runs from tick `first` to tick `last`, and tick i is at i * spacing. */
typedef struct axis {
    double spacing, first, last;
} axis;

typedef struct curve {
    const double *history;
    size_t count;
    bool logarithmic;
    axis x, y;
} curve;

/* Up to about seven ticks, 1, 2 or 5 times a power of ten apart. */
static axis fit_axis(double low, double high, double least_spacing)
{
    double rough = fmax((high - low) / 7, least_spacing), power = pow(10, floor(log10(rough)));
    double factor = rough / power;
    axis fitted = {.spacing = power * (factor <= 1 ? 1 : factor <= 2 ? 2 : factor <= 5 ? 5 : 10)};
    fitted.first = floor(low / fitted.spacing);
    fitted.last = fmax(ceil(high / fitted.spacing), fitted.first + 1);
    return fitted;
}

static double place(const axis *scale, double value, double from, double to)
{
    return from +
           (to - from) * (value / scale->spacing - scale->first) / (scale->last - scale->first);
}

static double x_of(const curve *plot, size_t iteration)
{
    return place(&plot->x, (double)iteration, LEFT, RIGHT);
}

static double y_of(const curve *plot, size_t iteration)
{
    double value = plot->history[iteration];
    return place(&plot->y, plot->logarithmic ? log10(value) : value, BOTTOM, TOP);
}

static void print_axes(FILE *file, const curve *plot)
{
    for (int i = 0; i <= (int)(plot->y.last - plot->y.first); i++) {
        double value = (plot->y.first + i) * plot->y.spacing;
        double y = place(&plot->y, value, BOTTOM, TOP);
        fprintf(file,
                "<path d='M%d %.1fH%d' stroke='%s'/>\n"
                "<text x='%d' y='%.1f' text-anchor='end'>%.7g</text>\n",
                LEFT, y, RIGHT, i == 0 ? "#777" : "#e4e4e4", LEFT - 8, y + 4,
                plot->logarithmic ? pow(10, value) : value);
    }
    for (int i = 0; i <= (int)plot->x.last; i++) {
        double value = i * plot->x.spacing, x = place(&plot->x, value, LEFT, RIGHT);
        fprintf(file,
                "<path d='M%.1f %dv5' stroke='#777'/>\n"
                "<text x='%.1f' y='%d' text-anchor='middle'>%.0f</text>\n",
                x, BOTTOM, x, BOTTOM + 20, value);
    }
    fprintf(file,
            "<text x='%d' y='%d' text-anchor='middle'>iteration</text>\n"
            "<text transform='translate(20 %d) rotate(-90)' text-anchor='middle'>%s</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 14, (TOP + BOTTOM) / 2,
            plot->logarithmic ? "objective (log scale)" : "objective");
}

static void print_curve(FILE *file, const void *content)
{
    const curve *plot = content;
    size_t last = plot->count - 1;
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#333'>\n"
            "<title>Objective by iteration</title>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='32' font-size='16'>Objective %.10g after %zu iteration%s</text>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT, plot->history[last], last, last == 1 ? "" : "s");
    print_axes(file, plot);
    fputs(
        "<polyline fill='none' stroke='#1f62b4' stroke-width='2' stroke-linejoin='round' points='",
        file);
    for (size_t i = 0; i < last; i += plot->count / MOST_POINTS + 1)
        fprintf(file, "%.1f,%.1f ", x_of(plot, i), y_of(plot, i));
    fprintf(file, "%.1f,%.1f'/>\n", x_of(plot, last), y_of(plot, last));
    for (size_t i = plot->count <= MOST_DOTS ? 0 : last; i <= last; i++)
        fprintf(file, "<circle cx='%.1f' cy='%.1f' r='3' fill='#1f62b4'/>\n", x_of(plot, i),
                y_of(plot, i));
    fputs("</svg>\n", file);
}

gc_status gc_linear_save_curve(const double *history, size_t count, const char *path)
{
    if (!history || count == 0 || !path)
        return gc_fail_invalid("gc_linear_save_curve needs at least one objective, and a path");
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (!(fabs(history[i]) < 1e300))
            return gc_fail_invalid("the objective of iteration %zu cannot be drawn", i);
        low = fmin(low, history[i]);
        high = fmax(high, history[i]);
    }
    curve plot = {history, count, .logarithmic = low > 1e-300 && high > 50 * low,
                  .x = fit_axis(0, (double)(count - 1), 1)};
    /* Ticks stay far enough apart for their labels to differ. */
    double least_spacing = fmax(fmax(fabs(low), fabs(high)) * 1e-6, 1e-300);
    plot.y = plot.logarithmic ? fit_axis(log10(low), log10(high), 1)
                              : fit_axis(low, high, least_spacing);
    return gc_output_write(path, print_curve, &plot);
}
