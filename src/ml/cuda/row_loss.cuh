/* The trainer's losses, one row at a time. None overflows where its value does not. */
#ifndef GC_ML_CUDA_ROW_LOSS_CUH
#define GC_ML_CUDA_ROW_LOSS_CUH

#include "ml/cuda/parts.h"

#include <math.h>

/* A loss of behind + log(1 + others), where `others` are the odds against the `top` score. */
struct split_loss {
    double top, behind, others;
};

struct row_losses {
    gc_linear_loss kind;
    size_t outputs;
    double negative_weight, positive_weight;
    double hinge_reach;
    double *targets, *scores, *slopes;
    double *row_factors; /* NULL if all are 1. */

    __device__ double weight(size_t row) const
    {
        double factor = row_factors ? row_factors[row] : 1;
        if (outputs > 1 || kind == GC_LINEAR_SQUARED)
            return factor;
        return factor * (targets[row] ? positive_weight : negative_weight);
    }

    __device__ double score(size_t i, double step) const
    {
        return step == 0 ? scores[i] : scores[i] + step * slopes[i];
    }

    __device__ split_loss split(size_t row, double step) const
    {
        if (kind == GC_LINEAR_LOGISTIC) {
            double margin = (2 * targets[row] - 1) * score(row, step);
            return {0, margin < 0 ? -margin : 0, exp(-fabs(margin))};
        }
        size_t first = row * outputs, best = first;
        for (size_t i = first + 1; i < first + outputs; i++)
            best = score(i, step) > score(best, step) ? i : best;
        double top = score(best, step), others = 0;
        for (size_t i = first; i < first + outputs; i++)
            others += i == best ? 0 : exp(score(i, step) - top);
        return {top, top - score(first + (size_t)targets[row], step), others};
    }

    /* From the scores to scores + step slopes. */
    __device__ double change(size_t row, double step) const
    {
        if (weight(row) == 0)
            return 0;
        if (kind == GC_LINEAR_SQUARED)
            return weight(row) * step * slopes[row] *
                   (2 * (scores[row] - targets[row]) + step * slopes[row]);
        if (kind == GC_LINEAR_SQUARED_HINGE) {
            double sum = 0;
            for (size_t k = 0, i = row * outputs; k < outputs; k++, i++) {
                double sign = gc_side_of(targets[row], outputs, k);
                sum += gc_hinge_change(sign * scores[i] - 1, step * (sign * slopes[i]));
            }
            return weight(row) * sum;
        }
        split_loss here = split(row, 0), there = split(row, step);
        return weight(row) *
               (there.behind - here.behind + (log1p(there.others) - log1p(here.others)));
    }

    __device__ double derive_hinge(size_t row, bool second, double *factors) const
    {
        double sum = 0;
        for (size_t k = 0, i = row * outputs; k < outputs; k++, i++) {
            double sign = gc_side_of(targets[row], outputs, k);
            double missing = sign * scores[i] < 1 ? 1 - sign * scores[i] : 0;
            factors[i] =
                weight(row) * (second ? gc_hinge_curvature(sign * scores[i] - 1, hinge_reach)
                                      : -2 * sign * missing);
            sum += missing * missing;
        }
        return weight(row) * sum;
    }

    /* Returns the loss, and stores its first or second derivatives by the row's scores. */
    __device__ double derive(size_t row, bool second, double *factors) const
    {
        if (weight(row) == 0) {
            for (size_t k = 0; k < outputs; k++)
                factors[row * outputs + k] = 0;
            return 0;
        }
        if (kind == GC_LINEAR_SQUARED_HINGE)
            return derive_hinge(row, second, factors);
        if (kind == GC_LINEAR_SQUARED) {
            double error = scores[row] - targets[row];
            factors[row] = weight(row) * (second ? 2 : 2 * error);
            return weight(row) * (error * error);
        }
        split_loss loss = split(row, 0);
        double all = 1 + loss.others;
        if (kind == GC_LINEAR_LOGISTIC) {
            double wrong = (loss.behind > 0 ? 1 : loss.others) / all;
            factors[row] =
                weight(row) * (second ? loss.others / all / all : (1 - 2 * targets[row]) * wrong);
        } else {
            for (size_t k = 0; k < outputs; k++) {
                double p = exp(scores[row * outputs + k] - loss.top) / all;
                factors[row * outputs + k] =
                    weight(row) * (second ? p * (1 - p) : p - (k == (size_t)targets[row]));
            }
        }
        return weight(row) * (loss.behind + log1p(loss.others));
    }
};

#endif
