"""The three methods that the sphere paper compares itself with."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, OneClassSVM

from rulebox.learn.training import UNKNOWN


def rival_outcomes(train, codes, test):
    """Give each rival's scores and answers. All three share one linear SVM for each class."""
    scaler = MinMaxScaler()
    train, test = scaler.fit_transform(train), scaler.transform(test)
    classes = np.unique(codes)
    # Gram matrices give the same SVMs, and spare each one a pass over 4,096 pixels.
    gram, test_gram = train @ train.T, test @ train.T
    svms = [SVC(kernel="precomputed").fit(gram, codes == code) for code in classes]
    trained = np.array([svm.decision_function(gram) for svm in svms])
    decisions = np.column_stack([svm.decision_function(test_gram) for svm in svms])
    closed_set = classes[decisions.argmax(axis=1)]

    familiar = one_class_svm(train, test)
    slabs = [slab(scores, codes == code) for scores, code in zip(trained, classes, strict=True)]
    near, far = np.transpose(slabs)
    depths = np.minimum(decisions - near, far - decisions)
    in_slab = classes[np.where(depths >= 0, decisions, -np.inf).argmax(axis=1)]
    depth = depths.max(axis=1)
    return {
        "one-vs-rest SVM": (decisions.max(axis=1), closed_set),
        "one-class SVM, then one-vs-rest": (familiar, np.where(familiar >= 0, closed_set, UNKNOWN)),
        "one-vs-set machine": (depth, np.where(depth >= 0, in_slab, UNKNOWN)),
    }


def one_class_svm(train, test):
    """The paper gives no settings beyond the RBF kernel, so these are scikit-learn's defaults."""
    gamma = 1 / (train.shape[1] * train.var())
    svm = OneClassSVM(kernel="precomputed").fit(rbf_kernel(train, gamma=gamma))
    return svm.decision_function(rbf_kernel(test, train, gamma=gamma))


def slab(scores, is_own):
    """Place a class's two parallel planes: our reconstruction of the one-vs-set machine.

    The planes start round all of the class's rows. Each in turn moves to the training score that
    most lowers the risk: 1 / F, plus a penalty on a slab wider or narrower than the class. Both
    then move out by half the gap to the next row below.
    """
    own, stops = np.sort(scores[is_own]), np.sort(scores)
    span = max(own[-1] - own[0], 1e-12)

    def risk(near, far):
        hits = np.searchsorted(own, far, "right") - np.searchsorted(own, near)
        inside = np.searchsorted(stops, far, "right") - np.searchsorted(stops, near)
        width = np.maximum(far - near, 1e-12) / span
        return (inside + len(own)) / np.maximum(2 * hits, 1e-12) + width + 1 / width

    near, far, previous = own[0], own[-1], None
    while (near, far) != previous:
        previous = near, far
        lower = stops[stops <= far]
        near = lower[risk(lower, far).argmin()]
        upper = stops[stops >= near]
        far = upper[risk(near, upper).argmin()]
    below = stops[stops < near]
    slack = (near - below[-1]) / 2 if len(below) else 0.0
    return near - slack, far + slack
