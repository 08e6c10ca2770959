//! Multithreaded matrix multiplication, including the single-row case.
//!
//! candle's CPU implementation reads `/proc/cpuinfo` on each call, and uses one thread for
//! single-row products, which are all that decoding performs.

use candle_core::quantized::QMatMul;
use candle_core::utils::barrier_pool;
use candle_core::{CpuStorage, CustomOp2, Layout, Module, Result, Shape, Tensor, bail};

/// Applies the linear layer `weights` to `x`.
pub(crate) fn apply_linear(weights: &QMatMul, x: &Tensor) -> Result<Tensor> {
    match weights {
        QMatMul::Tensor(dense) => matmul(&x.unsqueeze(0)?, &dense.t()?.unsqueeze(0)?)?.squeeze(0),
        quantized => quantized.forward(x),
    }
}

/// Multiplies `left` of shape `(batch, m, k)` by `right` of shape `(batch, k, n)`, with any
/// strides.
pub(crate) fn matmul(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    if left.device().is_cpu() {
        left.apply_op2_no_bwd(right, &CpuMatmul)
    } else {
        left.matmul(right)
    }
}

struct CpuMatmul;

impl CustomOp2 for CpuMatmul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    #[expect(unsafe_code, reason = "gemm takes pointers and strides")]
    fn cpu_fwd(
        &self,
        left: &CpuStorage,
        left_layout: &Layout,
        right: &CpuStorage,
        right_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (left, right) = (left.as_slice::<f32>()?, right.as_slice::<f32>()?);
        let (batch, m, k) = left_layout.shape().dims3()?;
        let (right_batch, right_k, n) = right_layout.shape().dims3()?;
        if (batch, k) != (right_batch, right_k) || k == 0 {
            bail!("cannot multiply {:?} by {:?}", left_layout.shape(), right_layout.shape());
        }
        let mut product = vec![0f32; batch * m * n];
        let output = product.as_mut_ptr().expose_provenance();
        let block_count = barrier_pool().n_workers() + 1;
        let block_width = n.div_ceil(block_count).next_multiple_of(16);
        let stride = |layout: &Layout, axis: usize| layout.stride()[axis] as isize;
        barrier_pool().execute_chunked(batch * block_count, |tasks| {
            for (batch_index, column) in tasks
                .map(|task| (task / block_count, task % block_count * block_width))
                .filter(|(_, column)| *column < n)
            {
                let left_offset =
                    left_layout.start_offset() + batch_index * left_layout.stride()[0];
                let right_offset = right_layout.start_offset()
                    + batch_index * right_layout.stride()[0]
                    + column * right_layout.stride()[2];
                let left = &left[left_offset..];
                let right = &right[right_offset..];
                // SAFETY: candle's layouts are within the bounds of their storage, and the shapes
                // are compatible. Each task writes a disjoint column block of one batch item of
                // `product`, which outlives all tasks.
                unsafe {
                    let output = std::ptr::with_exposed_provenance_mut::<f32>(output)
                        .add(batch_index * m * n + column);
                    #[rustfmt::skip]
                    gemm::gemm(
                        m, block_width.min(n - column), k,
                        output, 1, n as isize, false,
                        left.as_ptr(), stride(left_layout, 2), stride(left_layout, 1),
                        right.as_ptr(), stride(right_layout, 2), stride(right_layout, 1),
                        0.0, 1.0, false, false, false, gemm::Parallelism::None,
                    );
                }
            }
        });
        Ok((CpuStorage::F32(product), (batch, m, n).into()))
    }
}
