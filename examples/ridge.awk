# Bayesian ridge regression in awk. It reads a model file and a stream, and writes a log.
#
#   prequent cases --model ridge streams
#   awk -f examples/ridge.awk streams/plain.toml streams/plain.csv > log.csv
#   prequent trace log.csv --model streams/plain.toml

BEGIN { FS = "," }

NR == FNR { split($0, pair, " = "); model[pair[1]] = pair[2]; next }

FNR == 1 {
    dim = model["dim"] + 0
    for (i = 1; i <= dim; i++) cov[i, i] = model["prior_var"]
    print $0 ",mean,var"
    next
}

{
    mean = 0
    var = model["noise_var"]
    for (i = 1; i <= dim; i++) {
        gain[i] = 0
        for (j = 1; j <= dim; j++) gain[i] += cov[i, j] * $(j + 1)
        mean += weight[i] * $(i + 1)
        var += gain[i] * $(i + 1)
    }
    printf "%s,%.17g,%.17g\n", $0, mean, var

    for (i = 1; i <= dim; i++) {
        weight[i] += gain[i] * ($(dim + 2) - mean) / var
        for (j = 1; j <= dim; j++) cov[i, j] -= gain[i] * gain[j] / var
    }
}
