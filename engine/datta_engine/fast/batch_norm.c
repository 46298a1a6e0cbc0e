/* A BatchNorm layer, made of the passes in kernels.c, for batch_norm.py. The arithmetic between the passes is here
   too, since a small PyTorch operation is slow when a pass has just emptied the cache.

   The flags are BF16, WITH_RELU and WITH_RESIDUAL. `vectors` has five rows over the channels, named below. `tables`
   is room for two tables of (images, channels). */
#include <math.h>

#define FORWARD 1
#define RELU WITH_RELU
#define RESIDUAL WITH_RESIDUAL
#define MORE_GRAD 0
#define ACTIVE (WITH_RELU && WITH_RESIDUAL)

/* Each direction has a pass that takes sums, and one that writes the result. */
#define MEAN SUMS
#define TOTAL SUMS
#define GRAD_RESIDUAL (SUMS && WITH_RESIDUAL)
#define Y (!SUMS)
#define GRAD_X (!SUMS)

#define SUMS 1
#define pass take_moments
#include "kernels.c"
#undef pass
#undef FORWARD
#define FORWARD 0
#define pass take_totals
#include "kernels.c"
#undef pass
#undef SUMS
#define SUMS 0
#define pass write_grad_x
#include "kernels.c"
#undef pass
#undef FORWARD
#define FORWARD 1
#define pass write_y
#include "kernels.c"

#define SHAPE int64_t threads, int64_t images, int64_t positions, int64_t channels
#define ROWS                                                                               \
    float *scale = vectors, *shift = scale + channels, *centre = shift + channels, \
          *inverse_std = centre + channels, *variance = inverse_std + channels
#define EACH_CHANNEL for (int64_t c = 0; c < channels; c++)
#define EACH_ENTRY for (int64_t at = 0; at < images * channels; at += channels) EACH_CHANNEL

/* Fills `vectors` from the stored statistics, or without them from the batch's. `weight` and `bias` may be null. */
void prepare(SHAPE, double eps, const number *x, const float *stored_mean, const float *stored_var, const float *weight,
             const float *bias, float *vectors, float *tables) {
    ROWS;
    EACH_CHANNEL {
        centre[c] = stored_mean ? stored_mean[c] : 0;
        variance[c] = stored_var ? stored_var[c] : 0;
    }
    if (!stored_mean) {
        float *mean = tables, *var = mean + images * channels;
        take_moments(threads, images, positions, channels, channels, x, centre, centre, 0, 0, 0, mean, var);
        EACH_ENTRY centre[c] += mean[at + c] - mean[c];
        EACH_CHANNEL centre[c] = mean[c] + centre[c] / images;
        EACH_ENTRY variance[c] += var[at + c] + (mean[at + c] - centre[c]) * (mean[at + c] - centre[c]);
        EACH_CHANNEL variance[c] /= images;
    }
    EACH_CHANNEL {
        inverse_std[c] = 1 / sqrt(variance[c] + eps);
        scale[c] = (weight ? weight[c] : 1) * inverse_std[c];
        shift[c] = (bias ? bias[c] : 0) - scale[c] * centre[c];
    }
}

void forward(SHAPE, double unused, const number *x, float *vectors, const number *residual, number *y, uint8_t *active) {
    ROWS;
    write_y(threads, images, positions, channels, 0, x, scale, shift, residual, y, active, 0, 0);
}

/* `follows_batch` is 1 if the statistics were the batch's, or else 0. `grad_x` may be null. */
void backward(SHAPE, double follows_batch, const number *x, float *vectors, const uint8_t *active, const number *grad,
              number *grad_x, number *grad_residual, float *by_weight, float *by_bias, float *tables) {
    ROWS;
    float *total = tables, *moment = total + images * channels, offset[channels], slope[channels];
    EACH_CHANNEL by_weight[c] = by_bias[c] = offset[c] = slope[c] = 0;
    take_totals(threads, images, positions, channels, channels, x, scale, shift, centre, active, grad, 0, 0, 0, 0,
                grad_residual, total, moment);
    EACH_ENTRY {
        by_bias[c] += total[at + c];
        by_weight[c] += moment[at + c] * inverse_std[c];
    }
    /* The gradient through the batch's mean and variance is affine in x. With a stride of 0, all images share it. */
    if (follows_batch) EACH_CHANNEL {
        float factor = -scale[c] / (images * positions);
        slope[c] = factor * by_weight[c] * inverse_std[c];
        offset[c] = factor * by_bias[c] - slope[c] * centre[c];
    }
    if (grad_x)
        write_grad_x(threads, images, positions, channels, 0, x, scale, shift, centre, active, grad, 0, offset, slope,
                     grad_x, 0, 0, 0);
}
