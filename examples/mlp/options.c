#include "options.h"

#include <argp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct argp_option flags[] = {
    {"data", 'd', "FOLDER", 0, "The four gzipped IDX files of Fashion-MNIST or MNIST", 0},
    {"epochs", 'e', "X", 0, "Passes over the training set; may be a fraction", 0},
    {"batch", 'b', "N", 0, "Images in one step, over all ranks", 0},
    {"rate", 'r', "X", 0, "Adam's first learning rate, which falls to 0 along a cosine", 0},
    {"seed", 's', "N", 0, "Seeds the weights, the order of the images and dropout", 0},
    {"save", 'o', "FILE", 0, "Write the weights as safetensors", 0},
    {"device", 'D', "NAME", 0, "cpu (default), or gpu for one GPU to each rank", 0},
    {"quantise", 'q', NULL, 0, "Send gradients as 8 bits, with error feedback; CPU only", 0},
    {0}};

static double number(struct argp_state *state, const char *name, const char *text, double low,
                     double high, bool whole)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= low && value <= high) || (whole && value != floor(value)))
        argp_error(state, "--%s needs a %s from %g to %g, not \"%s\"", name,
                   whole ? "whole number" : "number", low, high, text);
    return value;
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    options *chosen = state->input;
    switch (key) {
    case 'd':
        chosen->data = text;
        return 0;
    case 'o':
        chosen->save = text;
        return 0;
    case 'D':
        chosen->gpu = strcmp(text, "gpu") == 0;
        if (!chosen->gpu && strcmp(text, "cpu") != 0)
            argp_error(state, "--device needs cpu or gpu, not \"%s\"", text);
        return 0;
    case 'q':
        chosen->quantise = true;
        return 0;
    case ARGP_KEY_END:
        if (chosen->quantise && chosen->gpu)
            argp_error(state, "--quantise needs --device cpu");
        return 0;
    case 'e':
        chosen->epochs = number(state, "epochs", text, 0, 1e6, false);
        return 0;
    case 'r':
        chosen->rate = number(state, "rate", text, 0, 10, false);
        return 0;
    case 'b':
        chosen->batch = (size_t)number(state, "batch", text, 1, 1e5, true);
        return 0;
    case 's':
        chosen->seed = (uint64_t)number(state, "seed", text, 0, 1e15, true);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

void parse_options(int argc, char **argv, const char *summary, options *chosen)
{
    const struct argp parser = {.options = flags, .parser = parse_flag, .doc = summary};
    argp_parse(&parser, argc, argv, 0, NULL, chosen);
}
