/* The passes described in kernels.py, for CPUs. cpu.py compiles one variant for each set of the upper-case flags. */
#include <stdint.h>
#include <string.h>

#if BF16
typedef uint16_t number;
static inline float load(number value) {
    uint32_t bits = (uint32_t)value << 16;
    float result;
    memcpy(&result, &bits, 4);
    return result;
}
static inline number store(float value) { /* to the nearest, ties to even */
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#else
typedef float number;
#define load(value) (value)
#define store(value) (value)
#endif

/* One expression for both passes, so that the ReLU's choice is recomputed exactly. */
#define AFFINE(c, value) (scale[c] * (value) + shift[c])

/* Sums are kept on the stack: the tables' rows of neighbouring images may share a cache line between threads. */
#define EACH_IMAGE _Pragma("omp parallel for num_threads(threads)") for (int64_t n = 0; n < images; n++)
#define EACH_VALUE                                                                    \
    for (int64_t at = n * positions * channels, p = 0; p < positions; p++, at += channels) \
        _Pragma("omp simd") for (int64_t c = 0; c < channels; c++)

#if FORWARD
void pass(int64_t threads, int64_t images, int64_t positions, int64_t channels, int64_t stride, const number *x,
          const float *scale, const float *shift, const number *residual, number *y, uint8_t *active, float *mean,
          float *var) {
    EACH_IMAGE {
        float first[channels], sum[channels], squares[channels];
        for (int64_t c = 0; c < channels; c++) {
            first[c] = load(x[n * positions * channels + c]);
            sum[c] = squares[c] = 0;
        }
        EACH_VALUE {
            float value = load(x[at + c]);
            if (MEAN) {
                sum[c] += value - first[c];
                squares[c] += (value - first[c]) * (value - first[c]);
            }
            if (Y) {
                float out = AFFINE(c, value);
                if (RESIDUAL) out += load(residual[at + c]);
                if (ACTIVE) active[at + c] = out > 0;
                y[at + c] = store(RELU && out < 0 ? 0 : out); /* NaN passes, as in PyTorch */
            }
        }
        for (int64_t c = 0; MEAN && c < channels; c++) {
            float lift = sum[c] / positions, spread = squares[c] / positions - lift * lift;
            mean[n * stride + c] = first[c] + lift;
            var[n * stride + c] = spread < 0 ? 0 : spread;
        }
    }
}
#else
void pass(int64_t threads, int64_t images, int64_t positions, int64_t channels, int64_t stride, const number *x,
          const float *scale, const float *shift, const float *centre, const uint8_t *active, const number *grad,
          const number *more_grad, const float *offset, const float *slope, number *grad_x, number *grad_residual,
          float *total, float *moment) {
    EACH_IMAGE {
        float sum[channels], weighted[channels];
        for (int64_t c = 0; c < channels; c++) sum[c] = weighted[c] = 0;
        EACH_VALUE {
            float value = load(x[at + c]), g = load(grad[at + c]);
            if (MORE_GRAD) g += load(more_grad[at + c]);
            if (RELU) g = (ACTIVE ? active[at + c] != 0 : AFFINE(c, value) > 0) ? g : 0;
            if (TOTAL) {
                sum[c] += g;
                weighted[c] += g * (value - centre[c]);
            }
            if (GRAD_RESIDUAL) grad_residual[at + c] = store(g);
            if (GRAD_X) grad_x[at + c] = store(scale[c] * g + offset[n * stride + c] + slope[n * stride + c] * value);
        }
        for (int64_t c = 0; TOTAL && c < channels; c++) {
            total[n * stride + c] = sum[c];
            moment[n * stride + c] = weighted[c];
        }
    }
}
#endif
