/// Runs `work` compiled for AVX2 and BMI where the processor has them, and for the baseline elsewhere.
///
/// Only code that is inlined gains, so the closure and its hot callees must be `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_registers<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn wide<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: every feature that `wide` is compiled for was just detected.
            return unsafe { wide(work) };
        }
    }
    work()
}
