{{ parts_score(ref('parts')) }}
