from scipy import stats


def generate(rng, n, sd_ratio):
    """The smaller group has `sd_ratio` times the SD of the larger one, and the same mean."""
    return rng.normal(0, sd_ratio, n), rng.normal(0, 1, 3 * n)


def analyse(data, equal_variances):
    return {"p": stats.ttest_ind(*data, equal_var=equal_variances).pvalue}
