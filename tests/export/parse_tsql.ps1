# Prints each error that Microsoft's parser finds in the .sql files of a folder, as NAME: MESSAGE.
param($Library, $Folder)
$ErrorActionPreference = 'Stop'
Add-Type -Path $Library
$parser = [Microsoft.SqlServer.TransactSql.ScriptDom.TSql150Parser]::new($true)
foreach ($file in Get-ChildItem $Folder -Filter *.sql) {
    $errors = $null
    $null = $parser.Parse([IO.StringReader]::new([IO.File]::ReadAllText($file.FullName)), [ref]$errors)
    foreach ($found in $errors) { "$($file.BaseName): line $($found.Line), $($found.Message)" }
}
